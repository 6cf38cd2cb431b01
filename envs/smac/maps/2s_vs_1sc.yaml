terrain: alcove
limit: 300
allies:
  - {unit: stalker, count: 1, at: [11.12, 10.34]}
  - {unit: stalker, count: 1, at: [16.98, 10.37]}
enemies:
  - {unit: spine_crawler, count: 1, at: [13.92, 20.04]}
