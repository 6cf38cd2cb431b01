"""The pretrained models: a policy file and a card each."""
