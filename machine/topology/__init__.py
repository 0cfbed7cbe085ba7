"""The networks: their resources, where a job's nodes lie, and the routes between them."""
