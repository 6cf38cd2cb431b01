terrain: valley
limit: 100
allies:
  - {unit: zealot, count: 7, at: [11.47, 12.02]}
enemies:
  - {unit: baneling, count: 32, at: [27.91, 28.24]}
attack_move: [4.47, 4.33]
