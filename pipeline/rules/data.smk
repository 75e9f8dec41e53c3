rule download:
    """Gather a dataset's files."""
    output:
        touch(pipeline.stamp("download/{cell}")),
    threads: pipeline.threads()
    shell:
        "{pipeline.command} --cores {threads} download/{wildcards.cell}"


rule prepare:
    """Split and decode a dataset."""
    input:
        pipeline.inputs("prepare/{cell}"),
    output:
        touch(pipeline.stamp("prepare/{cell}")),
    threads: pipeline.threads()
    shell:
        "{pipeline.command} --cores {threads} prepare/{wildcards.cell}"


rule cache:
    """Render the augmentation pairs."""
    input:
        pipeline.inputs("cache/{cell}"),
    output:
        touch(pipeline.stamp("cache/{cell}")),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("cache/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} cache/{wildcards.cell}"
