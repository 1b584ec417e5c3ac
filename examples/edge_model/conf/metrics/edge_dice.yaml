name: edge_dice
_target_: edge_model.compute_edge_dice
