{% extends "train.yaml" %}
{% set shape_loss = "hbsn" %}
{% block presets %}
  compact:
    {unet: {encoder: efficientnet_b0.ra_in1k, widths: [24, 32, 64]},
     deeplabv3: {encoder: mobilenetv3_large_100.ra_in1k, widths: [32]},
     output_stride: 16, image_size: 160, batch_size: 8, lr: 1.0e-3, epochs_at_100: 56, least_steps: 400}
  foundation:
    {unet: {encoder: {{ dinov2 }}, widths: [24, 32, 64]}, output_stride: 16, image_size: 224, batch_size: 8,
     {{ fine_tuning }}}
  paper:
    {unet: {encoder: null, widths: [64, 128, 256, 512]}, deeplabv3: {encoder: resnet50.a1_in1k, widths: [256]},
     output_stride: 8, image_size: 256, batch_size: 8, lr: 1.0e-3, epochs_at_100: 200}
{% endblock %}
{% block recipe %}
architecture: unet # or deeplabv3
layout: $@recipe.get(@architecture, @recipe["unet"]) # the network refuses other names
{{ options(encoder='$@layout["encoder"]') }}
widths: $@layout["widths"]
{% endblock %}
{% block network %}
  architecture: "@architecture"
  encoder: "@encoder"
  widths: "@widths"
  output_stride: $@recipe["output_stride"] # DeepLabV3 only
{% endblock %}
