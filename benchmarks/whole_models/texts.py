"""English text for the pretrained models. It is model-written, for this benchmark."""

QUESTION = "Why does bread dough rise more slowly in a cold kitchen?"

PASSAGES = [
    "Yeast feeds on the sugars in flour and gives off carbon dioxide, which the gluten traps in small bubbles. Like "
    "most living things, it works faster when it is warm. A dough that doubles in an hour beside the oven may need "
    "all afternoon on a cold windowsill, and a whole night in the refrigerator. Many bakers choose the slow way on "
    "purpose, because the acids that build up in the meantime give the loaf a deeper flavour and a better crust.",
    "The night train leaves the capital shortly after ten and reaches the coast at dawn. The cabins are narrow but "
    "clean, and the attendant brings tea and a roll half an hour before arrival. We slept badly, since the carriage "
    "was shunted twice at the border, yet I would take it again: you save a night in a hotel, and the last stretch "
    "along the cliffs, with the sun coming up over the water, is worth the fare by itself.",
    "A heat pump does not make warmth, it moves it. A fluid boils outdoors at a very low temperature, is compressed "
    "until it is hot, and then condenses indoors, where it gives up that heat to the radiators. The colder the "
    "weather, the harder the compressor must work, so the savings are greatest in mild climates and in houses that "
    "are well insulated and can be kept comfortable with lukewarm water.",
    "I wanted to like this film, and for the first half hour I did. The two leads are charming, the town looks "
    "lovely in the snow, and the opening scene in the bakery is really funny. Then the plot arrives, and with it a "
    "stolen necklace, a long-lost brother and a chase that goes on for ever. By the end nobody on the screen seemed "
    "to know what was happening, and nobody in my row seemed to care.",
]
