"""Methods that merge or divide clusters."""
