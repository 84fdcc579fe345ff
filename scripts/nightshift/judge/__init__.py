"""The dream's optional second opinion. Nothing imports this while it is off."""
