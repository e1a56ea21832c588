# Presets override params.yaml, which holds the cpu recipe. `pretrained` applies on top, unless
# --scratch is given. `init` turns `images_seen` into train.epochs for the size of your data.

cpu:
  images_seen: {scratch: 110000, pretrained: 110000}
  params: {}
  pretrained:
    data.image_size: 128
    ststorm.backbone: vit_small_patch14_dinov2
    ststorm.backbone_statistics: true
    # Short runs do not improve published weights, so the backbone stays frozen.
    loss.moco: 0.0
    loss.content_nce: 0.0
    loss.content_jepa: 0.0
    finetune.optimizer.lr: 0.0001
    # The larger images are for the backbone. These keep training about as cheap as at 64 px.
    ststorm.style_crop: 0.25
    ststorm.content_crop: 0.25
    ststorm.generated: 0.047
    moco.crop: 0.25
    hygdl.vit.patch_size: 16
    hygdl.momentum: 0.99  # a fast teacher suits only short runs from scratch
    ijepa.vit.patch_size: 16
    mae.vit.patch_size: 16

gpu:
  images_seen: {scratch: 10000000, pretrained: 2000000}
  params:
    data.image_size: 128
    train.batch_size: auto
    ststorm.backbone: resnet18
    ststorm.style_widths: [64, 128, 256, 384, 512]
    ststorm.token_dim: 256
    ststorm.unet_widths: [32, 64, 128, 256, 256]
    ststorm.critic_widths: [32, 64, 128]
    ststorm.replay_size: 256
    ststorm.queue: 4096
    ststorm.momentum: 0.99
    moco.crop: 1.0
    moco.head_width: 2048
    hygdl.momentum: 0.99
    hygdl.vit: &vit {patch_size: 16, width: null, depth: null}
    hygdl.decoder: &decoder {width: 192, depth: 2}
    ijepa.vit: *vit
    ijepa.decoder: *decoder
    mae.vit: *vit
    mae.decoder: *decoder
  pretrained:
    ststorm.style_backbone: resnet18
    baselines.models: [resnet18.a1_in1k]

# The paper gives no weights or sizes: these are its authors' settings.
paper-ststorm:
  params:
    data.image_size: 256
    train.epochs: 100
    train.batch_size: 8
    loss.jepa: 0.15
    loss.jepa_contrast: 0.0
    loss.jepa_views: 0.0
    loss.jepa_variance: 0.05
    loss.jepa_covariance: 0.05
    loss.adversarial: 1.0
    loss.style_tokens: 50.0
    loss.reconstruction: 1.0
    loss.patch_nce: 0.2
    loss.content_nce: 0.2
    ststorm.backbone: resnet50
    ststorm.optimizer: {name: adamw, lr: 0.0002, betas: [0.5, 0.999], weight_decay: 0.0, warmup: 0.0}
    ststorm.style_widths: [64, 128, 256, 512, 512]
    ststorm.style_depths: [1, 1, 1, 3, 4]
    ststorm.token_dim: 256
    ststorm.style_crop: 1.0
    ststorm.content_crop: 1.0
    ststorm.min_area: 0.5
    ststorm.jitter: 0.0
    ststorm.momentum: 0.999
    ststorm.unet_widths: [64, 128, 256, 512, 512]
    ststorm.critic_widths: [64, 128, 256, 512]
    ststorm.generated: 1.0
    ststorm.map_grid: 8
    ststorm.round_steps: 500
    ststorm.cached: 0.0
    ststorm.queue: 6000
    ststorm.patches: 100
    ststorm.extra_statistics: false
    probe.style_features: concat
    probe.fusion: gate
    # The paper's baselines, with their published recipes at its batch size of 8.
    moco.backbone: resnet50
    moco.optimizer: {name: lars, lr: 0.019, betas: [0.9, 0.9], weight_decay: 1.0e-6, warmup: 0.1}
    moco.crop: 1.0
    moco.temperature: 1.0
    moco.head_width: 4096
    ijepa.backbone: vit_small_patch16_224
    ijepa.optimizer.name: adamw
    ijepa.optimizer.lr: 0.0001
    ijepa.vit: {patch_size: null, width: null, depth: null}
    ijepa.decoder: {width: 384, depth: 6}
    ijepa.whiten: false
    ijepa.momentum: 0.996

# Table 5 of the paper.
paper-hygdl:
  params:
    method: hygdl
    data.image_size: 224
    stylize.stylizer: adain
    stylize.adain_depth: 4
    stylize.adain_steps: 20000
    train.epochs: 1000
    train.batch_size: 128
    hygdl.backbone: vit_small_patch16_224
    hygdl.optimizer: {name: adamw, lr: 3.0e-6, betas: [0.9, 0.95], weight_decay: 0.05, warmup: 0.03}
    hygdl.vit: &whole {patch_size: null, width: null, depth: null}
    hygdl.decoder: &deep {width: 192, depth: 4}
    hygdl.min_area: 0.2
    hygdl.jitter: 0.0
    hygdl.strength: 0.5
    hygdl.outlined: 0.0
    hygdl.momentum: 0.996
    hygdl.alignment: mse
    hygdl.whiten: false
    hygdl.projector: false
    hygdl.student_drop: 0.0
    hygdl.reconstructed: 1.0
    hygdl.mean_patch: false
    loss.distill: 0.15
    mae.whiten: false
    mae.backbone: vit_small_patch16_224
    mae.optimizer.name: adamw
    mae.optimizer.lr: 7.5e-5
    mae.vit: *whole
    mae.decoder: *deep
    finetune.epochs: 150
    finetune.batch_size: 256
