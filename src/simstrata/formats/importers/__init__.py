"""Readers of other people's demonstrations. Each gives `Demonstration`s, which are stored as episodes."""
