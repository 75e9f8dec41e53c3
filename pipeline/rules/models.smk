rule pretrain:
    """Train an encoder without labels."""
    input:
        pipeline.inputs("pretrain/{cell}"),
    output:
        pipeline.stamp("pretrain/{cell}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("pretrain/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} pretrain/{wildcards.cell} && touch {output}"


rule evaluate:
    """Score the frozen encoder: linear, 5-NN and template."""
    input:
        pipeline.inputs("evaluate/{cell}"),
    output:
        pipeline.stamp("evaluate/{cell}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("evaluate/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} evaluate/{wildcards.cell} && touch {output}"


rule finetune:
    """Fine-tune the encoder into a classifier."""
    input:
        pipeline.inputs("finetune/{cell}"),
    output:
        pipeline.stamp("finetune/{cell}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("finetune/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} finetune/{wildcards.cell} && touch {output}"


rule encode:
    """Encode one shard of a dataset's new images."""
    input:
        pipeline.inputs("features/{cell}"),
    output:
        pipeline.stamp("encode/{cell}/{shard}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("features/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} features/{wildcards.cell} --shard {wildcards.shard} && touch {output}"


rule features:
    """Encode what is left of the images and their views, and gather the shards."""
    input:
        pipeline.inputs("features/{cell}"),
        pipeline.shards("features/{cell}"),
    output:
        pipeline.stamp("features/{cell}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("features/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} features/{wildcards.cell} && touch {output}"


rule adapt:
    """Fit ACT and UBGEAN to the cached features."""
    input:
        pipeline.inputs("adapt/{cell}"),
    output:
        pipeline.stamp("adapt/{cell}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("adapt/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} adapt/{wildcards.cell} && touch {output}"


rule student:
    """Distil the classifier into a small network."""
    input:
        pipeline.inputs("student/{cell}"),
    output:
        pipeline.stamp("student/{cell}"),
    threads: pipeline.threads()
    resources:
        gpu=pipeline.gpus("student/{cell}"),
    shell:
        "{pipeline.command} --cores {threads} student/{wildcards.cell} && touch {output}"
