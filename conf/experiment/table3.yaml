# @package _global_
# The paper's Table 3.
title: Retrieving one way and reading another
systems: [pixel, pixel_as_ocr, text, text_as_image, text_as_html]
