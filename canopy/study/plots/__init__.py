"""How a study's results are shown: as text, pictures and timelines."""
