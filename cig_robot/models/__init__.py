"""Networks, running statistics and the other stateful parts that PPO and the bonuses share.

Each is a `torch.nn.Module` whose `state_dict` holds all of its state, and is made on its device.
"""
