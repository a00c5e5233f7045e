"""Operations that have a strategy of their own, such as masks, sorts and products."""
