// Recovery on the card.
