"""Policies as ONNX files, one decentralised actor each."""
