"""Procedurally generated household objects, so that every task runs offline."""

from simstrata.assets.objects.builtin.catalogue import BUILTINS, builtin_object

__all__ = ["BUILTINS", "builtin_object"]
