# Each preset changes its `base`, or else the defaults in config/, which are the papers'.
# `init` takes NAME-pretrained where there is one, unless --scratch is given. It turns `images_seen` into epochs,
# and `detail_megapixels`, for all pictures together, into spots.size.

paper-ststorm: {}

paper-hygdl:
  method: hygdl
  data: {image_size: 224}
  model: {pretrained: false}  # with or without --scratch
  stylize: {stylizer: adain}
  train: {epochs: 1000, batch_size: 128}
  probe: {fusion: blend}
  finetune: {epochs: 150, batch_size: 256}

cpu:
  images_seen: 110000
  detail_megapixels: 200
  data: {image_size: 64}
  stylize: {adain_depth: 2, adain_steps: 800}
  train: {epochs: 15, batch_size: 64}
  loss: {jepa: 1.0, jepa_contrast: 2.0, jepa_views: 2.0, jepa_variance: 1.0, jepa_covariance: 1.0,
    adversarial: 0.1, style_tokens: 1.0, reconstruction: 5.0, patch_nce: 0.03, content_nce: 0.05, distill: 1.0}
  ststorm:
    backbone: resnet10t
    optimizer: {name: muon, lr: 0.001, betas: [0.9, 0.99], weight_decay: 0.05, warmup: 0.05}
    style_widths: [48, 64, 128, 128, 128]
    style_depths: [1, 1, 1, 1, 1]
    extra_statistics: true
    token_dim: 128
    style_crop: 0.5
    content_crop: 0.5
    min_area: 0.08
    jitter: 0.4
    momentum: 0.98
    unet_widths: [16, 32, 64, 96, 96]
    critic_widths: [16, 32, 64]
    generated: 0.125
    map_grid: 2
    round_steps: 20
    cached: 0.5
    queue: 256
    patches: 64
  mae:
    <<: &small_vit
      backbone: vit_tiny_patch16_224
      optimizer: {name: muon, lr: 0.003, warmup: 0.05}
      vit: {patch_size: 8, width: 96, depth: 3}
      min_area: 0.7
      whiten: auto
      edges: auto
      decoder: {width: 64, depth: 1}
    style_pooling: true
  ijepa: {<<: *small_vit, optimizer: {name: muon, lr: 0.003}, momentum: 0.99, style_pooling: true}
  hygdl: {<<: *small_vit, jitter: 0.4, momentum: 0.9, strength: 1.0, outlined: 0.4,
    alignment: infonce, projector: true, student_drop: 0.5, reconstructed: 0.25, mean_patch: true}
  moco: {backbone: resnet10t, crop: 0.5, temperature: 0.2, head_width: 512, style_pooling: true,
    jitter: 0.2, hue: 0.0, greyscale: 0.0, solarize: 0.0,
    optimizer: {name: muon, lr: 0.004, betas: [0.9, 0.99], weight_decay: 0.05, warmup: 0.05}}
  probe: {fusion: blend, style_features: statistics}

# Short runs do not improve published weights, so ST-STORM's backbone stays frozen. The larger images are for that
# backbone: smaller crops and larger patches keep anything that does train about as cheap as at 64 px.
cpu-pretrained:
  base: cpu
  images_seen: 110000
  detail_megapixels: 200
  data: {image_size: 128}
  model: {pretrained: true}
  stylize: {views: 1}
  loss: &frozen_losses {adversarial: 0.0, style_tokens: 0.0, reconstruction: 0.0, patch_nce: 0.0,
    content_nce: 0.0, content_jepa: 0.0}
  ststorm: {backbone: vit_small_patch14_dinov2, frozen: true, token_dim: 512, backbone_statistics: true,
    style_crop: 0.25, content_crop: 0.25, generated: 0.047}
  # A fast teacher suits only short runs from scratch.
  hygdl: {vit: &published {patch_size: 16, depth: null}, momentum: 0.99}
  ijepa: {vit: *published}
  mae: {vit: *published, optimizer: &slow {lr: 0.0001}}  # at the other methods' rate, it undoes the weights
  moco: {backbone: resnet18, crop: 0.25, optimizer: &adamw {name: adamw, lr: 0.002}}
  finetune: &gentle {optimizer: {lr: 0.0001}, rates: [0.1, 1.0]}
  compact: &adjusting {optimizer: {lr: 0.0003}}

gpu:
  base: cpu
  images_seen: 10000000
  detail_megapixels: 2000
  data: {image_size: 128}
  train: {batch_size: auto}
  ststorm: {backbone: resnet18, style_widths: [64, 128, 256, 384, 512], token_dim: 256, momentum: 0.99,
    unet_widths: [32, 64, 128, 256, 256], critic_widths: [32, 64, 128], replay_size: 256, queue: 4096}
  mae: &whole_vit {vit: {patch_size: 16, width: null, depth: null}, decoder: {width: 192, depth: 2}}
  ijepa: *whole_vit
  hygdl: {<<: *whole_vit, momentum: 0.99}
  moco: {backbone: resnet18, crop: 1.0, head_width: 2048}

gpu-pretrained:
  base: gpu
  images_seen: 2000000
  detail_megapixels: 2000
  data: {image_size: 224}
  model: {pretrained: true}
  stylize: {views: 1}
  loss: *frozen_losses
  ststorm: {backbone: vit_small_patch14_dinov2, frozen: true, token_dim: 512, backbone_statistics: true}
  mae: {optimizer: *slow}
  moco: {optimizer: *adamw}
  finetune: *gentle
  compact: *adjusting
