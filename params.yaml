# Try a change with: dvc exp run -S loss.jepa=0
# Any other setting in the manual's Params page can be added here, or given as -S +KEY=VALUE.
preset: cpu  # supplies every setting that this file leaves out
method: ststorm  # ststorm, hygdl, moco, ijepa or mae
seed: 0
model:
  backbone: auto  # a timm name; auto takes the method's own
  pretrained: false
data:
  # label tables in data/, and the columns to predict; auto finds them
  labels: auto
  tasks: auto
  group: auto  # images that share this column's value stay in one split
  domain: auto
  image_size: 64
  margins: [0.0, 0.0, 0.0, 0.0]
  max_unreadable: 0.05
train:
  epochs: 15  # a frozen backbone stops sooner, at ststorm.pairs
  batch_size: 64  # of all devices together, or auto
  device: auto  # auto, cpu or cuda
  devices: 1
  precision: auto  # auto, bf16 or fp32
  compile: false
  snapshots: 0
  stylized: false

partition:
  seed: 0  # apart from `seed`, so that repeated runs share their splits
  validation: 0.1
  test: 0.2
  # held-out domains, and those to train on
  targets: []
  sources: []
  retakes: true
  label_draws: 3

loss:  # 0 skips a term
  jepa: 1.0  # ST-STORM: the whole of Style-JEPA, which is the next five
  jepa_mse: 1.0
  jepa_contrast: 2.0
  jepa_views: 2.0
  jepa_variance: 1.0
  jepa_covariance: 1.0
  adversarial: 0.1
  style_tokens: 1.0
  reconstruction: 5.0
  patch_nce: 0.03
  fft: 0.0
  swd: 0.0
  moco: 1.0
  content_nce: 0.05
  content_jepa: 0.15
  self_reconstruction: 1.0  # HyGDL, this and the next two
  distill: 1.0
  cross_reconstruction: 0.1

stylize:
  stylizer: fourier  # fourier, or adain (downloads VGG and trains a decoder)
  styles: styles
  views: 2
  strength: 0.5

ststorm:
  backbone: resnet10t  # the content branch
  frozen: false  # keep pretrained weights as they are, and learn on top of them
  token_dim: 128
hygdl:
  optimizer: {name: muon}
  whiten: auto
  edges: auto
  min_area: 0.7
  jitter: 0.4
  momentum: 0.9
  strength: 1.0
  outlined: 0.4
  alignment: infonce  # infonce, dino, or mse as in the paper
  injection: adain  # adain, film or layernorm
  projector: true
  student_drop: 0.5
  reconstructed: 0.25
  augment_teacher: true
  cross_gradient: true
  mean_patch: true
moco: {jitter: 0.2, hue: 0.0, greyscale: 0.0, solarize: 0.0}
ijepa: {whiten: auto, edges: auto}
mae: {whiten: auto, edges: auto, restyle: null, target: original}

spots: {size: 0}  # pictures are also read at their own shape, up to this long side, for small spots
probe:
  normal: null  # name this class, or one to screen for, and the model flags images
  screen: null
  catch: 0.95
  head: linear  # linear or mlp
  fusion: blend  # blend, or gate as in the paper
  style_features: statistics  # statistics, global, concat, mean or weighted
  token_weights: [1.0, 1.0, 1.0, 1.0, 1.0, 1.0]

baselines: {models: []}  # frozen timm models, such as resnet18.a1_in1k
finetune: {epochs: 0, starts: [trained], fractions: [100]}
compact: {backbone: null}  # auto, or a timm name, also makes the small, fast outputs/compact
transfer: {targets: {}}  # name: folder
report: {photographs: true, columns: [], sensitivity: 0.9}
