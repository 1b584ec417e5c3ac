# One GPU if there is one, else the CPU. The other strategies start from this file.
name: auto
accelerator: auto
devices: 1
nodes: 1
precision: auto  # bf16-mixed on a GPU or CPU that has it, else 32-true; or 16-mixed
compile: auto  # the long runs of a detector or VFRN on GPUs; or true, false
