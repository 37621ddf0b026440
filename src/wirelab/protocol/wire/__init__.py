"""What goes over the wire: frames, decoders and the two eras' envelopes. No I/O."""
