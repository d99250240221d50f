"""Products for processors without VNNI, whose product of bytes saturates at 16 bits."""
