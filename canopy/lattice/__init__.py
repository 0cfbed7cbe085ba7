"""Grids, sets, maps and fields: who owns each site, and where its values lie.

Users hold the thin objects of `handles`. The runtime works on what lies behind them: a `Domain`
for a grid, `Sites` for a set, a `SiteMap` for a map, and a `View` of a `Storage` for a field.
"""
