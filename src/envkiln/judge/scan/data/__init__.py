"""Fetches and indexes OSV's advisories, and finds those that affect a version."""
