"""What a function reads from outside, and the guards under which its program holds."""
