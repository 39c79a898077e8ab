"""One codec per modality: raw data <-> stored arrays <-> endpoint tensors."""
