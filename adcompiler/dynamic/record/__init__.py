"""The record of a running derivative: which values are varied, and the steps taken."""
