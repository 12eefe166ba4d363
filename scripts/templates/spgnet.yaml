{% extends "train.yaml" %}
{% set loss, optimizer, illustrate = "SPGNetLoss", "Adam", "$monai_shapes.spgnet_pictures" %}
{% block presets %}
  compact:
    {image_size: 160, batch_size: 8, lr: 2.0e-3, weight_decay: 1.0e-2, adamw: true, epochs_at_100: 80, least_steps: 400}
  paper:
    {image_size: 256, batch_size: 16, lr: 1.0e-4, weight_decay: 5.0e-4, adamw: false, schedule: step, warm_up: 0,
     epochs: 300}
{% endblock %}
{% block recipe %}{% endblock %}
{% block method %}

variant: lrm3 # a row of the paper's Table 3: baseline, dcm, asm, lrm1, lrm2 or lrm3
clusters: null # left out: the paper's rule
final_mask: mask # or contour: the filled contour, which is always one solid object
contour_share: null # the contour losses' share of the gradient; left out: the paper's weights of 1
points: null # left out: 64 for compact, 128 for paper
{% endblock %}
{% block network %}
  preset: $@preset.replace("auto", "compact")
  variant: "@variant"
  clusters: "@clusters"
  points: "@points"
  final_mask: "@final_mask"
{% endblock %}
{% block loss %}, contour_share: "@contour_share"{% endblock %}
{% block optimizer %}
  weight_decay: $@recipe["weight_decay"]
  decoupled_weight_decay: $@recipe["adamw"]
{% endblock %}
