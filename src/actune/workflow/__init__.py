"""Private. The plan of jobs, their freshness, and the glue to Snakemake, DVC and MLflow."""
