# One fold is described here; `run` repeats it with a fresh network for each.
imports: [$import monai_shapes]

{{ options("dataset_dir", output_dir="runs/" ~ bundle) }}
{{ options("fold", "folds", "split", "split_seed", "seed", "train_cases") }}

{{ options("labels", "masks", "fill_outlines", "group_by", "empty_slices", "first_frame", "include_normal") }}
{{ options("window", "plane", "neighbours") }}

{{ options("preset") }}
presets: # auto takes the first, unless the data, the encoder or its weights call for another
{% block presets %}{% endblock %}
recipe: $@presets.get(@preset, @presets["compact"])
{% block recipe %}
{{ options(encoder='$@recipe["encoder"]') }}
{% endblock %}
{{ options("image_size", batch_size='$@recipe["batch_size"]', lr='$@recipe.get("fine_lr" if @plan.fine else "lr", @recipe["lr"])') }}
epochs: >-
  $@recipe.get("epochs") or monai_shapes.epochs_for(
  (1.25 * @train_cases if @train_cases else len(@data.cases)) * @plan.tiles_per_case,
  at_100_cases=@recipe["epochs_at_100"], least_steps=@recipe.get("least_steps", 0), batch_size=@batch_size)
{{ options(val_interval="$(@epochs + 4) // 5") }}
{{ options("pretrained", "init_from") }}
{% block method %}{% endblock %}

{{ options("conformal_prob", "conformal_alpha", mirror="$@data.mirror", max_rotation="$@data.max_rotation") }}
{{ options(flip_averaging='$@mirror and @recipe.get("flip_averaging", False)', shape_loss=shape_loss | default("none")) }}
{{ options("shape_weight", "shape_share") }}

{{ options(device="$monai_shapes.default_device()") }}
{{ options("precision", "workers", "upload_pictures", "in_place", bundle_root="$monai_shapes.bundle_folder()") }}

data:
  _target_: monai_shapes.open_dataset
  dataset_dir: "@dataset_dir"
  labels: "@labels"
  masks: "@masks"
  fill_outlines: "@fill_outlines"
  group_by: "@group_by"
  empty_slices: "@empty_slices"
  first_frame: "@first_frame"
  include_normal: "@include_normal"
  window: "@window"
  size: $@image_size or @recipe["image_size"]
splits: $monai_shapes.assign_folds(@data, folds=@folds, split=@split, split_seed=@split_seed)
plan:
  _target_: monai_shapes.draw_plan
  data: "@data"
  grid: $@recipe["image_size"]
  image_size: "@image_size"
  window: "@window"
  plane: "@plane"
  neighbours: "@neighbours"
  adapt: $@preset != "paper"
channels: $@plan.channels
structures: $@data.structures

network_def:
  _target_: monai_shapes.{{ network }}
  in_channels: "@channels"
  out_channels: $len(@structures)
  pretrained: "@pretrained"
  full_resolution: $@plan.fine
{% block network %}{% endblock %}
network: >-
  $monai_shapes.prepare_network(@network_def, @train#dataset, device=@device, init_from=@init_from,
  frozen=@recipe.get("frozen", 0))
loss:
  _target_: monai_shapes.WithShapeLoss
  loss: {_target_: monai_shapes.{{ loss | default("DiceBCELoss") }}, batch: $@plan.scale is not None or @plan.tiles_per_case > 1{% block loss %}{% endblock %}}
  shape_loss: "@shape_loss"
  shape_weight: "@shape_weight"
  shape_share: "@shape_share"
optimizer:
  _target_: torch.optim.{{ optimizer | default("AdamW") }}
  params: >-
    $monai_shapes.parameter_groups(@network, lr=@optimizer#lr, encoder_rate=@recipe.get("encoder_rate", 1),
    block_decay=@recipe.get("block_decay", 1))
  lr: "@lr"
{% block optimizer %}{% endblock %}
  fused: true
illustrate: {{ illustrate | default("null") }}

train:
  preprocessing:
    _target_: monai_shapes.BatchAugmentation
    conformal_prob: "@conformal_prob"
    conformal_alpha: "@conformal_alpha"
    mirror: "@mirror"
    max_rotation: "@max_rotation"
  dataset:
    _target_: monai_shapes.GridDataset
    data: $monai_shapes.training_rows(@splits, @fold, cases=@train_cases, seed=@seed)
    source: "@data"
    plan: "@plan"
  dataloader: $monai_shapes.shuffled_loader(@train#dataset, batch_size=@batch_size, seed=@seed)
  inferer: {_target_: monai_shapes.MixedPrecisionInferer, precision: "@precision"}
  handlers:
    - _target_: monai_shapes.ScheduleHandler
      optimizer: "@optimizer"
      kind: $@recipe.get("schedule", "cosine")
      warm_up: $@recipe.get("warm_up", 0.1)
    - {_target_: ValidationHandler, validator: "@validate#evaluator", interval: "@val_interval"}
    - {_target_: monai_shapes.GradientClipping, network: "@network", max_norm: '$@recipe.get("max_norm")'}
  trainer:
    _target_: SupervisedTrainer
    device: "@device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    prepare_batch: $monai_shapes.GridBatch(@train#preprocessing)
    network: "@network"
    inferer: "@train#inferer"
    loss_function: "@loss"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: "@train#handlers"
    decollate: false

validate:
  dataset:
    _target_: monai_shapes.GridDataset
    data: $monai_shapes.held_out_rows(@splits, @fold)
    source: "@data"
    plan: "@plan"
    fixed: true
  dataloader: {_target_: torch.utils.data.DataLoader, dataset: "@validate#dataset", batch_size: "@batch_size"}
  inferer: "@train#inferer"
  key_metric: # for the curves only: the final weights are what is scored
    val_dice: {_target_: MeanDice, output_transform: $monai_shapes.masks_and_labels}
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate#dataloader"
    prepare_batch: $monai_shapes.GridBatch()
    network: "@network"
    inferer: "@validate#inferer"
    key_val_metric: "@validate#key_metric"
    decollate: false

run: $monai_shapes.run_training()
training: "@run"
