name: edge_model
_target_: edge_model.EdgeModel
width: 16
edge_weight: 5
fake_type_weight: 0.5
