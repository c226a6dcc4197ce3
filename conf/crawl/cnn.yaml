# Articles have their date in the path.
path: crawl/cnn
sitemaps:
  - https://www.cnn.com/sitemap/news.xml
  - https://www.cnn.com/sitemap/article.xml
match: ^https://(www|edition)\.cnn\.com/\d{4}/\d\d/\d\d/
