rule tables:
    """Write results.csv, the tables and the report."""
    input:
        pipeline.inputs("tables"),
    output:
        touch(pipeline.stamp("tables")),
    threads: pipeline.threads()
    shell:
        "{pipeline.command} --cores {threads} tables"
