# The defaults give the weights that the package ships.
imports: [$import operator, $import monai_shapes]

dataset_dir: null # stays null: the shapes are generated
output_dir: runs/hbsn_signature
seed: 0

preset: compact
presets:
  compact: {view_size: 128, guided: true, muon: true, epochs: 20, batch_size: 12, lr: 4.0e-3}
  paper: {view_size: 256, guided: false, muon: false, epochs: 400, batch_size: 64, lr: 1.0e-3}
recipe: $@presets[@preset]
epochs: $@recipe["epochs"]
batch_size: $@recipe["batch_size"]
lr: $@recipe["lr"]
shapes_per_epoch: 4800 # none is seen twice
val_shapes: 256
val_interval: 1
guided: $@recipe["guided"]
post_weight: 0.1 # lambda_post
guide_weight: $10 if @guided else 0

device: $monai_shapes.default_device()
bundle_root: $monai_shapes.bundle_folder()

network_def:
  _target_: monai_shapes.HBSN
  pretrained: false
  down: [8, 8, 16, 32, 64, 128] # Table 1
  up: [128, 64, 32, 16, 8]
  pre_stn: true # Table 2
  post_stn: true
  view_size: $@recipe["view_size"]
  guided: "@guided"
network: $@network_def.to(@device)
loss:
  _target_: monai_shapes.HBSNTrainingLoss
  network: "@network"
  post_weight: "@post_weight"
  guide_weight: "@guide_weight"
optimizer:
  _target_: monai_shapes.FilterMuon
  params: $@network.parameters()
  lr: "@lr"
  muon: $@recipe["muon"]
  weight_decay: $0.05 if @recipe["muon"] else 0.0

train:
  preprocessing: {_target_: monai_shapes.RandShaped}
  dataset: {_target_: Dataset, data: "$[{}] * @shapes_per_epoch", transform: "@train#preprocessing"}
  dataloader: {_target_: torch.utils.data.DataLoader, dataset: "@train#dataset", batch_size: "@batch_size"}
  inferer: {_target_: monai_shapes.FieldInferer}
  handlers:
    - {_target_: monai_shapes.ScheduleHandler, optimizer: "@optimizer", kind: cosine, warm_up: 0.03}
    - {_target_: ValidationHandler, validator: "@validate#evaluator", interval: "@val_interval"}
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    network: "@network"
    inferer: "@train#inferer"
    loss_function: "@loss"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: "@train#handlers"
    decollate: false

validate:
  dataset: {_target_: Dataset, data: $monai_shapes.fixed_shapes(@val_shapes)}
  dataloader: {_target_: torch.utils.data.DataLoader, dataset: "@validate#dataset", batch_size: "@batch_size"}
  inferer: "@train#inferer"
  key_metric:
    val_hbs: # L_HBS alone, the paper's measure
      _target_: ignite.metrics.Loss
      loss_fn: {_target_: monai_shapes.HBSNTrainingLoss, network: "@network", post_weight: 0}
      output_transform: $operator.itemgetter("pred", "label")
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    network: "@network"
    inferer: "@validate#inferer"
    key_val_metric: "@validate#key_metric"
    decollate: false

run: $monai_shapes.run_signature_training()
training: "@run"
