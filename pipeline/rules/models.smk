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
