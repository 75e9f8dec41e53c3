rule sweep:
    """Gather the points of a sweep."""
    input:
        pipeline.inputs("sweep/{cell}"),
    output:
        pipeline.stamp("sweep/{cell}"),
    threads: pipeline.threads()
    shell:
        "{pipeline.command} --cores {threads} sweep/{wildcards.cell} && touch {output}"


rule theory:
    """Test a claim of ACT's theory."""
    input:
        pipeline.inputs("theory/{cell}"),
    output:
        pipeline.stamp("theory/{cell}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("theory/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} theory/{wildcards.cell} && touch {output}"


rule select:
    """Choose the best classifier."""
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
