{% extends "train.yaml" %}
{% block presets %}
  foundation:
    {encoder: {{ dinov2 }}, widths: [24, 48, 96, 96], image_size: 224, batch_size: 8,
     {{ fine_tuning }}}
  compact:
    {encoder: efficientnet_b0.ra_in1k, widths: [24, 32, 64, 64], image_size: 160, batch_size: 8, lr: 1.0e-3,
     epochs_at_100: 72, least_steps: 400}
  large:
    {encoder: convnext_tiny.fb_in22k_ft_in1k, widths: [24, 32, 64, 64], image_size: 160, batch_size: 8, lr: 1.0e-3,
     encoder_rate: 0.1, epochs_at_100: 30, least_steps: 300}
  paper:
    {encoder: efficientnet_b0.ra_in1k, widths: [24, 32, 64, 64], image_size: 256, batch_size: 8, lr: 1.0e-3,
     epochs_at_100: 150}
{% endblock %}
{% block network %}
  encoder: "@encoder"
  widths: $@recipe["widths"]
{% endblock %}
