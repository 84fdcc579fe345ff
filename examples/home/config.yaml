# Invented. The demo starts no model.
model:
  default: none
timezone: Asia/Shanghai
memory:
  memory_char_limit: 2200
  user_char_limit: 1375
curator:
  enabled: true
