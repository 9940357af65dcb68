"""From raw collections to training lists: mining, teacher labels and splits."""
