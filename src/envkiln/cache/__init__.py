"""Where downloads, layers and unpacked images are kept between builds."""
