# The base Liberty statistics, which every SMAC map uses (game builds 4.6.2 and 4.10).
# Times are game seconds of 16 loops; ranges are measured edge to edge.
marine:
  health: 45
  speed: 2.25
  radius: 0.375
  attributes: [light, biological]
  cooldown_scale: 15
  weapon: {damage: 6, cooldown: 0.8608, wind_up: 0.05, range: 5, hits_air: true}
marauder:
  health: 125
  armour: 1
  speed: 2.25
  radius: 0.5625
  attributes: [armoured, biological]
  cooldown_scale: 25
  weapon: {damage: 10, bonus: {armoured: 10}, cooldown: 1.5, range: 6, projectile_speed: 20}
medivac:
  health: 150
  armour: 1
  speed: 2.75
  acceleration: 2.3125
  radius: 0.75
  movement: fly
  attributes: [armoured, mechanical]
  healing: {rate: 9, range: 4, energy_cost: 0.33, energy: 50, max_energy: 200, recharge: 0.5625}
stalker:
  health: 80
  shield: 80
  armour: 1
  speed: 2.9531
  radius: 0.625
  attributes: [armoured, mechanical]
  cooldown_scale: 35
  weapon:
    damage: 10
    bonus: {armoured: 4}
    cooldown: 1.44
    wind_up: 0.167
    range: 6
    projectile_speed: 18.75
    hits_air: true
zealot:
  health: 100
  shield: 50
  armour: 1
  speed: 2.25
  radius: 0.5
  attributes: [light, biological]
  cooldown_scale: 22
  weapon: {damage: 8, blows: 2, blow_gap: 0.28, cooldown: 1.2, range: 0.1}
colossus:
  health: 200
  shield: 150
  armour: 1
  speed: 2.25
  radius: 1
  movement: stride
  attributes: [armoured, mechanical, massive]
  cooldown_scale: 24
  weapon:
    damage: 20
    blows: 2
    cooldown: 2.2
    wind_up: 0.083
    delay: 0.25
    range: 6
    sweep: 1.25
    splash: 0.15
zergling:
  health: 35
  regeneration: 0.2734
  speed: 2.9531
  radius: 0.375
  attributes: [light, biological]
  cooldown_scale: 11
  weapon: {damage: 5, cooldown: 0.696, wind_up: 0.167, range: 0.1}
baneling:
  health: 30
  regeneration: 0.2734
  speed: 2.5
  radius: 0.375
  attributes: [biological]
  cooldown_scale: 1
  weapon: {damage: 20, bonus: {light: 15, structure: 60}, range: 0.25, splash: 2.2, explodes: true}
hydralisk:
  health: 80
  regeneration: 0.2734
  speed: 2.25
  radius: 0.625
  attributes: [light, biological]
  cooldown_scale: 10
  weapon: {damage: 12, cooldown: 0.83, wind_up: 0.208, range: 5, projectile_speed: 40, hits_air: true}
spine_crawler:
  health: 300
  armour: 2
  regeneration: 0.2734
  speed: 0
  radius: 0.875
  attributes: [armoured, biological, structure]
  weapon: {damage: 25, bonus: {armoured: 5}, cooldown: 1.6, wind_up: 0.333, range: 7}
