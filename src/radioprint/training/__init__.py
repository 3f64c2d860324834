"""Networks, objectives, the training loop and export to ONNX. Nothing else imports torch."""
