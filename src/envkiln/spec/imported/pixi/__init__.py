"""Helpers for reading pixi's manifest and lock."""
