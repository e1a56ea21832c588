# Each stage lists exactly the params and files that can change its result. ststorm.lock holds a hash of its code.
vars:
  - run: python src/run_stage.py

stages:
  ingest:
    cmd: ${run} ingest
    params:
      - params.yaml: [data]
      - ststorm.lock: [stages.ingest]
    deps: [data]
    outs:
      - outputs/ingest
      - outputs/images: {persist: true}  # a store, to which only new images are added

  retakes:
    cmd: ${run} retakes
    params:
      - params.yaml: [partition.retakes]
      - ststorm.lock: [stages.retakes]
    deps: [outputs/images]
    outs:
      - outputs/retakes: {persist: true}

  partition:
    cmd: ${run} partition
    params:
      - params.yaml: [partition]
      - ststorm.lock: [stages.partition]
    deps:
      - outputs/images
      - outputs/ingest/labels.parquet
      - outputs/ingest/manifest.parquet
      - outputs/retakes/ties.parquet
    outs:
      - outputs/partition/audit.json
      - outputs/partition/embedded.npy
      - outputs/partition/fractions.parquet
      - outputs/partition/pretraining.parquet
      - outputs/partition/restyled.npy
      - outputs/partition/splits.parquet
      - outputs/partition/ledger.parquet:
          persist: true  # so that adding images moves no old one

  stylize:
    cmd: ${run} stylize
    meta:
      gpu: [stylize.stylizer=adain]  # flows send a stage to the gpu pool if any such setting holds
    params:
      - params.yaml: [preset, stylize, partition.seed, train.device, train.precision]
      - ststorm.lock: [stages.stylize]
    deps:
      - ${stylize.styles}
      - outputs/images
      - outputs/partition/pretraining.parquet
      - outputs/partition/restyled.npy
      - weights
    outs:
      - outputs/stylize
      - outputs/targets/stylized: {persist: true}
      - outputs/views: {persist: true}

  pretrain:
    cmd: ${run} pretrain
    meta:
      epochs: ${train.epochs}  # and one that has epochs
    params:
      - params.yaml: [preset, method, "${method}", seed, model, train, loss, data.image_size, stylize.strength]
      - ststorm.lock: [stages.pretrain]
    deps: [outputs/images, outputs/partition/pretraining.parquet, outputs/stylize, outputs/views, weights]
    outs: [outputs/pretrain]

  embed:
    cmd: ${run} embed
    meta: {gpu: true}
    params:
      - params.yaml: [probe.style_features, probe.token_weights, data.image_size,
          train.device, train.devices, train.precision]
      - ststorm.lock: [stages.embed]
    deps:
      - outputs/images
      - outputs/partition/embedded.npy
      - outputs/partition/restyled.npy
      - outputs/pretrain/encoders
      - outputs/targets/stylized
    outs: [outputs/embed]

  spots:  # it reads the files in data/, whose content outputs/images stands for
    cmd: ${run} spots
    meta:
      gpu: true
      reads: [data.dvc, ingest]  # a worker needs these too
    params:
      - params.yaml: [spots.size, data.image_size, data.margins, train.device, train.devices, train.precision]
      - ststorm.lock: [stages.spots]
    deps:
      - outputs/images
      - outputs/partition/embedded.npy
      - outputs/partition/pretraining.parquet
      - outputs/partition/restyled.npy
      - outputs/pretrain/encoders
    outs: [outputs/spots]

  baselines:
    cmd: ${run} baselines
    meta:
      gpu: [baselines.models]
      reads: [data.dvc]
    params:
      - params.yaml: [baselines.models, data.image_size, data.margins, train.device, train.devices, train.precision]
      - ststorm.lock: [stages.baselines]
    deps:
      - outputs/images
      - outputs/ingest/manifest.parquet
      - outputs/partition/embedded.npy
      - outputs/partition/restyled.npy
      - outputs/targets/stylized
      - weights
    outs: [outputs/baselines]

  finetune:
    cmd: ${run} finetune
    meta:
      epochs: ${finetune.epochs}
    params:
      - params.yaml: [preset, finetune, seed, data.image_size, probe.style_features, probe.token_weights,
          train.device, train.devices, train.precision]
      - ststorm.lock: [stages.finetune]
    deps:
      - outputs/images
      - outputs/ingest/labels.parquet
      - outputs/partition/embedded.npy
      - outputs/partition/fractions.parquet
      - outputs/partition/splits.parquet
      - outputs/pretrain/encoders
    outs: [outputs/finetune]

  probe:
    cmd: ${run} probe
    params:
      - params.yaml: [preset, probe, method, partition.seed, spots.size, data.image_size, data.margins]
      - ststorm.lock: [stages.probe]
    deps:
      - outputs/baselines
      - outputs/embed
      - outputs/finetune
      - outputs/images
      - outputs/ingest/labels.parquet
      - outputs/ingest/manifest.parquet
      - outputs/partition/fractions.parquet
      - outputs/partition/pretraining.parquet
      - outputs/partition/restyled.npy
      - outputs/partition/splits.parquet
      - outputs/pretrain/encoders
      - outputs/pretrain/stylizer.safetensors
      - outputs/spots
    outs: [outputs/model, outputs/probe]
    metrics:
      - metrics/model.json: {cache: false}
      - metrics/probe.json: {cache: false}
      - metrics/validation.json: {cache: false}

  compact:
    cmd: ${run} compact
    meta:
      gpu: [compact.backbone]
      reads: [data.dvc]
    params:
      - params.yaml: [preset, compact, probe, seed, model.pretrained, data.image_size, data.margins,
          train.device, train.devices, train.precision]
      - ststorm.lock: [stages.compact]
    deps:
      - outputs/images
      - outputs/ingest/labels.parquet
      - outputs/ingest/manifest.parquet
      - outputs/model
      - outputs/partition/embedded.npy
      - outputs/partition/fractions.parquet
      - outputs/partition/pretraining.parquet
      - outputs/partition/restyled.npy
      - outputs/partition/splits.parquet
      - outputs/pretrain/stylizer.safetensors
      - weights
    outs: [outputs/compact, outputs/distillation]

  target:
    foreach: ${transfer.targets}
    do:
      cmd: ${run} target ${key}
      params:
        - params.yaml: [baselines.models, data.image_size, data.max_unreadable,
            partition.label_draws, partition.retakes, partition.seed, partition.test, partition.validation]
        - ststorm.lock: [stages.target]
      deps: ["${item}", outputs/images, outputs/partition/pretraining.parquet]
      outs: ["outputs/targets/${key}"]

  transfer:
    cmd: ${run} transfer
    meta:
      gpu: [transfer.targets, train.snapshots]
    params:
      - params.yaml: [preset, transfer, probe, baselines.models, data.image_size,
          train.device, train.devices, train.epochs, train.precision]
      - ststorm.lock: [stages.transfer]
    deps:
      - outputs/images
      - outputs/ingest/labels.parquet
      - outputs/partition/embedded.npy
      - outputs/partition/fractions.parquet
      - outputs/partition/restyled.npy
      - outputs/partition/splits.parquet
      - outputs/pretrain/encoders
      - outputs/probe/scores.json
      - outputs/targets
      - weights
    outs: [outputs/transfer]

  report:
    cmd: ${run} report
    params:
      - params.yaml:  # all of them: they are logged, and a mistyped section fails here
      - ststorm.lock: [stages.report]
    deps:
      - metrics/model.json
      - metrics/probe.json
      - metrics/validation.json
      - outputs/distillation
      - outputs/embed
      - outputs/finetune/scores.json
      - outputs/images
      - outputs/ingest
      - outputs/model
      - outputs/partition/audit.json
      - outputs/partition/pretraining.parquet
      - outputs/partition/splits.parquet
      - outputs/pretrain
      - outputs/probe
      - outputs/stylize
      - outputs/transfer
      - outputs/views
    outs: [outputs/curves.json, outputs/pictures, outputs/report.html, outputs/suspects.csv]
    metrics:
      - metrics/compact.json: {cache: false}
      - metrics/finetune.json: {cache: false}
      - metrics/pretrain.json: {cache: false}
      - metrics/transfer.json: {cache: false}

plots:
  - outputs/curves.json: {template: plots/curves.json, x: epoch, y: value, title: Training}
  - outputs/probe/confusion: {template: confusion, x: predicted, y: actual}
  - Shortcut diagnostic:
      x: epoch
      y:
        outputs/transfer/shortcut.json: [clean, stylized]
      y_label: test accuracy
  - outputs/pictures
