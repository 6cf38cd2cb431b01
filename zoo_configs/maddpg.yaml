description: Local actors with centralised critics (Lowe et al., 2017)
extends: _maddpg
