description: QTRAN
extends: _value
algorithm: marl_zoo.agents.value.qtran:Qtran
both:
  mixer: vdn
