"""Offline evaluation of recommenders: per-user metrics at scale, and which models really differ."""

__version__ = "0.1.0"
