"""Transport: tolls on a road network whose drivers choose routes by a logit rule."""

import math

LINKS = {
    ("A", "B"): (4.0, 10),
    ("A", "C"): (6.0, 15),
    ("B", "C"): (1.0, 8),
    ("B", "D"): (7.0, 12),
    ("C", "D"): (3.0, 10),
}
ROUTES = ["ABD", "ACD", "ABCD"]


def loss(tolls, demand=18.0):
    toll = dict(zip(LINKS, tolls))
    flow = dict.fromkeys(LINKS, 0.0)
    for step in range(1, 30):
        time = {
            link: free * (1 + 0.15 * (flow[link] / capacity) ** 4)
            for link, (free, capacity) in LINKS.items()
        }
        appeal = [
            math.exp(-0.5 * sum(time[link] + toll[link] for link in zip(r, r[1:]))) for r in ROUTES
        ]
        for link in flow:
            wanted = sum(
                demand * a / sum(appeal) for a, r in zip(appeal, ROUTES) if "".join(link) in r
            )
            flow[link] += (wanted - flow[link]) / step
    return sum(flow[link] * time[link] for link in LINKS)


ARGUMENTS = ([0.5, 0.1, 0.8, 0.2, 0.4],)
