name: bottleneck
_target_: my_method.BottleneckHead
hidden: 32
