"""What the formats that hold bare token ids share."""
