# English-language articles, recent ones first.
path: crawl/bbc
sitemaps:
  - https://www.bbc.com/sitemaps/https-index-com-news.xml
  - https://www.bbc.com/sitemaps/https-index-com-archive.xml
match: ^https://www\.bbc\.com/news/(articles/\w+|[\w-]+-\d+)$
