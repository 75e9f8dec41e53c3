rule select:
    """Choose the best classifier on validation data."""
    input:
        pipeline.inputs("select/{cell}"),
    output:
        touch(pipeline.stamp("select/{cell}")),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("select/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} select/{wildcards.cell}"


rule export:
    """Write the winner as safetensors, ONNX and an MLflow model."""
    input:
        pipeline.inputs("export/{cell}"),
    output:
        touch(pipeline.stamp("export/{cell}")),
    threads: pipeline.threads()
    shell:
        "{pipeline.command} --cores {threads} export/{wildcards.cell}"


rule tables:
    """Write results.csv, the tables and the report."""
    input:
        pipeline.inputs("tables"),
    output:
        touch(pipeline.stamp("tables")),
    threads: pipeline.threads()
    shell:
        "{pipeline.command} --cores {threads} tables"
