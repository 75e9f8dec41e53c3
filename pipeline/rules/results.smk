rule select:
    """Choose the best classifier on validation data."""
    input:
        pipeline.inputs("select/{cell}"),
    output:
        pipeline.stamp("select/{cell}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("select/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} select/{wildcards.cell} && touch {output}"


rule export:
    """Write the winner as safetensors, ONNX and an MLflow model."""
    input:
        pipeline.inputs("export/{cell}"),
    output:
        pipeline.stamp("export/{cell}"),
    threads: pipeline.threads()
    shell:
        "{pipeline.command} --cores {threads} export/{wildcards.cell} && touch {output}"


rule tables:
    """Write results.csv, the tables and the report."""
    input:
        pipeline.inputs("tables"),
    output:
        pipeline.stamp("tables"),
    threads: pipeline.threads()
    shell:
        "{pipeline.command} --cores {threads} tables && touch {output}"
